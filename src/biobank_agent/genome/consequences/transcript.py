"""One transcript, and the effect of a variant on it.

A *place* is a genome position times the strand, so that places rise from 5' to 3' on either strand. An
*index* counts the spliced transcript's bases from 1. A change replaces the places from `first` to `last`;
an insertion replaces none, and has `first` just after `last`. The terms follow VEP's definitions.
"""

from bisect import bisect_right
from itertools import accumulate

from biobank_agent.genome.alleles import reverse_complement, shared_start
from biobank_agent.genome.consequences import protein
from biobank_agent.genome.consequences.effect import NULL, UNDECIDED, Effect, in_order

SPLICE_REGION = 8  # bases of the intron, of which the first two are the splice site
_EXONIC_SPLICE_REGION = 3
_SHORTEST_INTRON = 13  # Ensembl writes shorter ones to step over errors in the reference. Nothing splices there.
_DECAY_MARGIN = 50  # A stop within this many bases of the last junction does not trigger decay.
_LONGEST_SPELT = 100
_STRANDLESS = {
    "splice_donor_variant": "splice_site_variant",
    "splice_acceptor_variant": "splice_site_variant",
    "5_prime_UTR_variant": "UTR_variant",
    "3_prime_UTR_variant": "UTR_variant",
}


class Transcript:
    def __init__(
        self,
        name: str | None,
        chrom: str,
        strand: int,
        starts: list[int],
        ends: list[int],
        coding_start: int | None,
        coding_end: int | None,
        padding: int,
        has_start: bool,
        has_utrs: bool,
        main: bool,
        sequence: str,
    ) -> None:
        """`strand` is 1, -1, or 0 if unknown. `padding` bases of the first codon lie before an unfinished start."""
        self.name, self.main, self.sequence = name, main, sequence
        self._has_start, self._has_utrs, self._stranded = has_start, has_utrs, strand != 0
        self._padding, self._mitochondrial = padding, chrom == "MT"
        self._code = protein.MITOCHONDRIAL_CODE if self._mitochondrial else protein.STANDARD_CODE
        self._strand = strand or 1
        if strand < 0:
            starts, ends = [-end for end in reversed(ends)], [-start for start in reversed(starts)]
        self._starts, self._ends = starts, ends
        self._before = [0, *accumulate(end - start + 1 for start, end in zip(starts, ends, strict=True))]
        self._coding: tuple[int, int] | None = None
        self._first_index, self._last_index = 1, self._before[-1]
        if coding_start and coding_end:
            self._coding = (-coding_end, -coding_start) if strand < 0 else (coding_start, coding_end)
            self._first_index, self._last_index = self._index(self._coding[0]), self._index(self._coding[1])

    def effect(self, pos: int, end: int, ref: str, alt: str) -> Effect | None:
        """None if the variant does not touch the transcript."""
        if not alt.isalpha():
            return self._structural(pos, end, alt)
        shared = shared_start(ref, alt) if ref[0] == alt[0] else 0
        deleted, inserted = ref[shared:], alt[shared:]
        first, last = pos + shared, pos + len(ref) - 1
        if self._strand < 0:
            first, last = -last, -first
            deleted, inserted = reverse_complement(deleted), reverse_complement(inserted)
        if last < self._starts[0] or first > self._ends[-1]:
            return None
        terms = self._intron_terms(first, last)
        exon = bisect_right(self._starts, first) - 1
        coding, name, escapes = self._coding, None, None
        # An insertion or deletion has a name only where the bases beside it are known, to place it in its repeat.
        slides = not (deleted and inserted)
        in_one_exon = exon >= 0 and last <= self._ends[exon]
        if in_one_exon and coding and last >= coding[0] and first >= coding[0] and max(first, last) <= coding[1]:
            at = self._before[exon] + first - self._starts[exon] + 1 - self._first_index + self._padding
            found, name = self._protein_change(at, deleted, inserted)
            terms += found
            if found[0] in NULL or found[-1] in NULL:
                escapes = self._escapes_decay(first)
            if name and self.sequence and slides:
                slides = False
                first, last, deleted, inserted = self._shifted(exon, at, first, last, deleted, inserted)
        else:
            terms += self._exon_terms(first, last, in_one_exon)
        if not self._stranded:
            terms = [_STRANDLESS.get(term, term) for term in terms]
        hgvs = None if slides else self._hgvs(first, last, deleted, inserted)
        return Effect(in_order(tuple(terms or ["intron_variant"])), hgvs, name, self.main, escapes)

    def _intron_terms(self, first: int, last: int) -> list[str]:
        terms: list[str] = []
        starts, ends = self._starts, self._ends
        number = max(1, bisect_right(starts, first - _EXONIC_SPLICE_REGION - 1))
        while number < len(starts) and ends[number - 1] - _EXONIC_SPLICE_REGION <= last:
            low, high = ends[number - 1] + 1, starts[number] - 1
            number += 1
            if high - low + 1 < _SHORTEST_INTRON:
                continue
            sites = len(terms)
            if last >= low and first <= low + 1:
                terms.append("splice_donor_variant")
            if last >= high - 1 and first <= high:
                terms.append("splice_acceptor_variant")
            after_donor = last >= low - _EXONIC_SPLICE_REGION and first < low + SPLICE_REGION
            before_acceptor = last > high - SPLICE_REGION and first <= high + _EXONIC_SPLICE_REGION
            if len(terms) == sites and (after_donor or before_acceptor):
                terms.append("splice_region_variant")
            if max(first, last) >= low + 2 and min(first, last) <= high - 2:
                terms.append("intron_variant")
        return terms

    def _exon_terms(self, first: int, last: int, in_one_exon: bool) -> list[str]:
        """For a change that is not wholly inside one exon's coding part."""
        if first <= self._starts[0] and last >= self._ends[-1]:
            return ["transcript_ablation"]
        if not (in_one_exon or self._in_exons(first, last)):
            return []
        if self._coding is None:
            return ["non_coding_transcript_exon_variant"]
        start, stop = self._coding
        if first > last:
            return ["5_prime_UTR_variant" if last < start else "3_prime_UTR_variant"]
        terms = []
        if self._in_exons(first, min(last, start - 1)):
            terms.append("5_prime_UTR_variant")
        if self._in_exons(max(first, stop + 1), last):
            terms.append("3_prime_UTR_variant")
        if self._in_exons(max(first, start), min(last, stop)):
            terms.append(UNDECIDED)
            if first <= start and self._has_start:
                terms.append("start_lost")
            if last >= stop and self._code.get(self.sequence[-3:]) == "*":
                terms.append("stop_lost")
        return terms

    def _in_exons(self, first: int, last: int) -> bool:
        exon = bisect_right(self._starts, last) - 1
        return first <= last and exon >= 0 and self._ends[exon] >= first

    def _protein_change(self, at: int, deleted: str, inserted: str) -> protein.ProteinChange:
        sequence = self.sequence
        # A reference of the other build can have another base here, and then its codon is not this genome's.
        known = bool(sequence) and sequence.startswith(deleted, at) and "N" not in inserted
        if at < 3 and self._has_start and (deleted or at):
            start = (sequence[:at] + inserted + sequence[at + len(deleted) : at + len(deleted) + 3])[:3]
            if not known or (start != sequence[:3] and self._code.get(start) != "M"):
                in_frame = () if len(deleted) == len(inserted) else (protein.length_term(len(deleted), len(inserted)),)
                return ("start_lost", *in_frame), "p.Met1?"
        if not known:
            return (protein.length_term(len(deleted), len(inserted)),), None
        if len(deleted) == len(inserted) == 1:
            return protein.substitution(sequence, at, inserted, self._code)
        return protein.replacement(sequence, at, len(deleted), inserted, self._code)

    def _escapes_decay(self, place: int) -> bool | None:
        if not (self._has_utrs and self._stranded):
            return None
        return self._index(place) > self._before[-2] - _DECAY_MARGIN

    def _shifted(
        self, exon: int, at: int, first: int, last: int, deleted: str, inserted: str
    ) -> tuple[int, int, str, str]:
        """HGVS names an indel at the 3' end of its repeat, but never moves it into the next exon."""
        assert self._coding
        bases, after = deleted or inserted, at + len(deleted)
        room = min(self._ends[exon], self._coding[1]) - last
        steps = 0
        while steps < room and self.sequence[after + steps] == bases[steps % len(bases)]:
            steps += 1
        turn = steps % len(bases)
        bases = bases[turn:] + bases[:turn]
        return first + steps, last + steps, bases if deleted else "", bases if inserted else ""

    def _structural(self, pos: int, end: int, alt: str) -> Effect | None:
        if alt == "*" or alt.startswith(("<STR", "<CNV:TR")):
            return None
        spans = alt.startswith(("<DEL", "<DUP", "<CN", "<INV"))
        first, last = sorted(self._strand * each for each in ((min(pos + 1, end), end) if spans else (pos, pos)))
        if last < self._starts[0] or first > self._ends[-1]:
            return None
        start, stop = self._coding or (self._starts[0], self._ends[-1])
        whole = first <= start and last >= stop
        if not self._in_exons(max(first, start), min(last, stop)):
            terms = self._exon_terms(first, last, False) or ["intron_variant"]
        elif alt.startswith(("<DEL", "<CN0")):
            terms = ["transcript_ablation" if whole else "exon_loss_variant"]
        elif alt.startswith(("<DUP", "<INS")):
            terms = ["transcript_amplification" if whole else "feature_elongation"]
        elif alt.startswith("<CN"):
            terms = ["copy_number_change"]
        else:
            terms = ["inversion" if whole else "feature_truncation"]
        return Effect(in_order(tuple(terms)), main=self.main)

    def _index(self, place: int) -> int:
        exon = bisect_right(self._starts, place) - 1
        return self._before[exon] + place - self._starts[exon] + 1

    def _hgvs(self, first: int, last: int, deleted: str, inserted: str) -> str | None:
        if self._mitochondrial or not self.name or not self._stranded:
            return None
        low, high = self._starts[0], self._ends[-1]
        if self._coding and not self._has_utrs:
            low, high = self._coding
        if min(first, last) < low or max(first, last) > high or len(inserted) > _LONGEST_SPELT:
            return None
        prefix = f"{self.name}:{'c' if self._coding else 'n'}."
        if len(deleted) == len(inserted) == 1:
            return f"{prefix}{self._number(first)}{deleted}>{inserted}"
        if not deleted and self._repeats(last, inserted):
            return f"{prefix}{self._range(last - len(inserted) + 1, last)}dup"
        if not deleted:
            return f"{prefix}{self._range(last, first)}ins{inserted}"
        if len(deleted) > 1 and inserted == reverse_complement(deleted):
            return f"{prefix}{self._range(first, last)}inv"
        return f"{prefix}{self._range(first, last)}del" + (f"ins{inserted}" if inserted else "")

    def _repeats(self, place: int, bases: str) -> bool:
        """Whether these bases end at that place, inside one exon."""
        exon = bisect_right(self._starts, place) - 1
        if not self._starts[exon] + len(bases) - 1 <= place <= self._ends[exon]:
            return False
        after = self._index(place) - self._first_index + self._padding + 1
        return after >= len(bases) and self.sequence[after - len(bases) : after] == bases

    def _range(self, first: int, last: int) -> str:
        return self._number(first) if first == last else f"{self._number(first)}_{self._number(last)}"

    def _number(self, place: int) -> str:
        """Such as 76, -14, *32, 87+1 or 88-2."""
        exon = bisect_right(self._starts, place) - 1
        index, offset = self._before[exon] + place - self._starts[exon] + 1, ""
        if place > self._ends[exon]:
            past, ahead = place - self._ends[exon], self._starts[exon + 1] - place
            index, offset = self._before[exon + 1], f"+{past}"
            if ahead < past:
                index, offset = index + 1, f"-{ahead}"
        if index < self._first_index:
            return f"{index - self._first_index}{offset}"
        if index > self._last_index:
            return f"*{index - self._last_index}{offset}"
        return f"{index - self._first_index + 1 + self._padding}{offset}"
