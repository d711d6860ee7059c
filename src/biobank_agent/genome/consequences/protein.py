"""What a change in a coding sequence does to the protein, and its HGVS p. name.

A coding sequence runs from the start codon through the stop codon. `at` counts its bases from 0.
"""

from collections.abc import Mapping
from itertools import product

from biobank_agent.genome.alleles import shared_start

_CODONS = ["".join(bases) for bases in product("TCAG", repeat=3)]
STANDARD_CODE = dict(zip(_CODONS, "FFLLSSSSYY**CC*WLLLLPPPPHHQQRRRRIIIMTTTTNNKKSSRRVVVVAAAADDEEGGGG", strict=True))
MITOCHONDRIAL_CODE = STANDARD_CODE | {"AGA": "*", "AGG": "*", "ATA": "M", "TGA": "W"}
_NAMES = "Ala Cys Asp Glu Phe Gly His Ile Lys Leu Met Asn Pro Gln Arg Ser Thr Sec Val Trp Xaa Tyr Ter".split()
THREE_LETTERS = dict(zip("ACDEFGHIKLMNPQRSTUVWXY*", _NAMES, strict=True))
_USUAL_REACH = 90  # bases, within which most new frames meet a stop
_LONGEST_SPELT = 30  # amino acids

ProteinChange = tuple[tuple[str, ...], str | None]


def translate(bases: str, code: Mapping[str, str]) -> str:
    return "".join([code.get(bases[at : at + 3], "X") for at in range(0, len(bases) - 2, 3)])


def substitution(sequence: str, at: int, base: str, code: Mapping[str, str]) -> ProteinChange:
    """One base for another."""
    start = at - at % 3
    codon = sequence[start : start + 3]
    old, new = code.get(codon), code.get(codon[: at - start] + base + codon[at - start + 1 :])
    if old is None or new is None:
        return ("coding_sequence_variant",), None
    if old == "*" and codon == "TGA" and start + 3 < len(sequence):
        old = "U"
    return _one_residue(old, start // 3 + 1, new)


def replacement(
    sequence: str, at: int, deleted: int, inserted: str, code: Mapping[str, str], reach: int = _USUAL_REACH
) -> ProteinChange:
    """Any number of bases for any other. Only `reach` bases beyond them are read, unless that settles nothing."""
    start, shift = at - at % 3, len(inserted) - deleted
    stop = -(-(at + deleted + reach) // 3) * 3
    changed = sequence[start:at] + inserted + sequence[at + deleted : stop]
    old, new = translate(sequence[start:stop], code), translate(changed, code)
    first, same = start // 3 + 1, shared_start(old, new)
    unsettled = same >= min(len(old), len(new)) - 1 or (shift % 3 and "*" not in new[same:])
    if shift and unsettled and stop < len(sequence):
        return replacement(sequence, at, deleted, inserted, code, 8 * reach)
    # As in VEP, the terms come from the codons that the change touches, and the name from the whole protein.
    touched = -(-(at + deleted - start) // 3)
    before, after = old[:touched], new[: max(0, (3 * touched + shift) // 3)]
    if "X" in before + after or not old:
        return (length_term(deleted, len(inserted)),), None
    if same == len(old) and old.endswith("*") and (shift or "*" in before):
        return ("stop_retained_variant",), f"p.Ter{first + same - 1}="
    if old == new and not shift:
        return ("synonymous_variant",), f"p.{_residues(old, first, 0, touched - 1)}="
    terms = [length_term(deleted, len(inserted))] if shift else []
    if "*" in after and "*" not in before:
        terms.append("stop_gained")
    if "*" in before and "*" not in after:
        terms.append("stop_lost")
    name = None
    if same < len(old) and shift % 3:
        name = _frameshift_name(old, new, first, same)
    elif same < min(len(old), len(new)):
        # A duplication repeats residues that may lie before the change.
        earlier = translate(sequence[max(0, start - 3 * (len(inserted) // 3 + 1)) : start], code)
        name = _in_frame_name(earlier + old, earlier + new, first - len(earlier))
    return tuple(terms or ["missense_variant"]), name


def length_term(deleted: int, inserted: int) -> str:
    """What the lengths alone show."""
    if (inserted - deleted) % 3:
        return "frameshift_variant"
    if inserted == deleted:
        return "coding_sequence_variant"
    if inserted and deleted:
        return "protein_altering_variant"
    return "inframe_insertion" if inserted else "inframe_deletion"


def _one_residue(old: str, number: int, new: str) -> ProteinChange:
    residue = f"p.{THREE_LETTERS[old]}{number}"
    if old == new:
        return ("stop_retained_variant" if old == "*" else "synonymous_variant",), f"{residue}="
    if old == "*":
        return ("stop_lost",), f"{residue}{THREE_LETTERS[new]}extTer?"
    return ("stop_gained" if new == "*" else "missense_variant",), residue + THREE_LETTERS[new]


def _frameshift_name(old: str, new: str, first: int, same: int) -> str | None:
    if same == len(new):  # The new frame has run into the 3' UTR, whose bases are not known.
        return f"p.Ter{first + same}extTer?" if old[same] == "*" else f"p.{_residues(old, first, same, same)}fs"
    if "*" in (old[same], new[same]):
        return _one_residue(old[same], first + same, new[same])[1]
    stop = new.find("*", same)
    length = "?" if stop < 0 else stop - same + 1
    return f"p.{_residues(old, first, same, same)}{THREE_LETTERS[new[same]]}fsTer{length}"


def _in_frame_name(old: str, new: str, first: int) -> str | None:
    same = shared_start(old, new)
    tail = shared_start(old[same:][::-1], new[same:][::-1])
    lost, gained = old[same : len(old) - tail], new[same : len(new) - tail]
    if len(lost) == len(gained) == 1 or gained.startswith("*") or lost.startswith("*"):
        return _one_residue(old[same], first + same, new[same])[1]
    if "*" in lost or not (lost or same):
        return None
    if "*" in gained:
        gained = gained[: gained.index("*") + 1]
    spelt = f"Xaa[{len(gained)}]"
    if len(gained) <= _LONGEST_SPELT:
        spelt = "".join(THREE_LETTERS[letter] for letter in gained)
    if lost:
        return f"p.{_residues(old, first, same, same + len(lost) - 1)}del" + (f"ins{spelt}" if gained else "")
    if old[:same].endswith(gained):
        return f"p.{_residues(old, first, same - len(gained), same - 1)}dup"
    return f"p.{_residues(old, first, same - 1, same)}ins{spelt}"


def _residues(protein: str, first: int, low: int, high: int) -> str:
    """Such as Phe508, or Lys23_Val25. `first` is the number of the protein's first letter."""
    ends = [f"{THREE_LETTERS[protein[at]]}{first + at}" for at in sorted({low, high})]
    return "_".join(ends)
