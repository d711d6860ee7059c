"""The messages between a coordinator and its sites. Every transport carries these same bytes.

No message asks a site for a number. A release is Open, Begin, as many Rounds as the sites' own
analysis takes, Sign and Collect, and the coordinator only relays what the sites say to each other.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal, Protocol

from pydantic import Field as Key

from biobank_agent import __version__
from biobank_agent.study.contract import Contract
from biobank_agent.study.model.fields import Adapter, Field
from biobank_agent.study.model.profile import FieldCheck, Profile
from biobank_agent.study.model.results import Results, SiteSignature, SiteSummary
from biobank_agent.study.pooling.rounds import Share, Total, Wire
from biobank_agent.study.terms import Standing

MAX_MESSAGE_BYTES = 64 * 2**20
Progress = Callable[[str, str], None]
"""Told a site's name and one of the codes in `events.SITE_CODES`."""


class Transport(Protocol):
    @property
    def sites(self) -> Sequence[str]: ...

    def exchange(self, message: bytes, sites: Sequence[str], progress: Progress) -> dict[str, bytes]:
        """Send one message to these sites and return every reply, or raise a UserError that names a silent site."""


class Discover(Wire):
    kind: Literal["discover"] = "discover"
    words: list[str] = Key([], max_length=2000)
    planner: str = "builtin"
    loci: list[Annotated[str, Key(pattern=r"^(rs\d+|(GRCh3[78] )?\w+:\d{1,9}-\d{1,9})$")]] = Key([], max_length=100)
    """rsIDs, and regions that may name the build they are on."""
    variables: list[str] | None = Key(None, max_length=5000)
    """For a script: all that it names and does not define."""


class Adapt(Wire):
    """For a site that keeps its profile at home."""

    kind: Literal["adapt"] = "adapt"
    fields: dict[str, Field]


class Check(Wire):
    kind: Literal["check"] = "check"
    contract: Contract


class Open(Wire):
    kind: Literal["open"] = "open"
    contract: Contract


class Offer(Wire):
    """A site's terms and its key for one release, signed with its lasting key."""

    standing: Standing
    public: str
    signature: str

    def statement(self, session: str, release: str, site: str) -> list[object]:
        return [session, release, site, self.public, self.standing]


class Begin(Wire):
    kind: Literal["begin"] = "begin"
    offers: dict[str, Offer]


class Round(Wire):
    kind: Literal["round"] = "round"
    total: Total | None = None
    """Of the round before."""
    envelopes: dict[str, bytes] = {}
    """In the first round: the sites' shared secret, sealed for each."""


class Sign(Wire):
    kind: Literal["sign"] = "sign"
    proposal: bytes
    """The leader's results, sealed for the sites. Processors differ in the last bits, and all must sign the same."""


class Collect(Wire):
    kind: Literal["collect"] = "collect"
    signatures: dict[str, SiteSignature]


class Close(Wire):
    """Ends a release that did not finish."""

    kind: Literal["close"] = "close"


Body = Annotated[Discover | Adapt | Check | Open | Begin | Round | Sign | Collect | Close, Key(discriminator="kind")]


class Task(Wire):
    version: str = __version__
    session: str = Key(max_length=64)
    """A public key, for which results are sealed, so that a server on the way cannot read them."""
    sequence: int
    researcher: str = Key(max_length=64)
    signature: str = Key(max_length=128)
    """The researcher's, over the session."""
    body: Body


class Refused(Wire):
    kind: Literal["refused"] = "refused"
    reason: str
    by_policy: bool = False
    """A decision of the site, as against a fault."""


class Discovered(Wire):
    kind: Literal["discovered"] = "discovered"
    profile: Profile


class Adapted(Wire):
    kind: Literal["adapted"] = "adapted"
    adapters: dict[str, Adapter]


class Checked(Wire):
    kind: Literal["checked"] = "checked"
    display_name: str
    standing: Standing
    fields: dict[str, FieldCheck] = {}
    refusals: list[str] = []
    steward_approval: bool = False
    signs: list[str] = []
    """Why the contract looks crafted, and would wait for the steward."""


class Wait(Wire):
    kind: Literal["wait"] = "wait"
    on: Literal["steward", "another study"]


class Ready(Wire):
    kind: Literal["ready"] = "ready"
    offer: Offer | None
    """None once this approval has had its release. Nothing new is then computed."""
    signed: SiteSignature | None
    """Set if it has signed results for this approval before."""


class Begun(Wire):
    kind: Literal["begun"] = "begun"
    envelopes: dict[str, bytes]


class Shared(Wire):
    kind: Literal["shared"] = "shared"
    share: Share | None
    """None when its analysis has ended."""
    proposal: bytes = b""


class Signed(Wire):
    kind: Literal["signed"] = "signed"
    signature: SiteSignature


class Findings(Wire):
    summary: SiteSummary
    results: Results | None
    """From the leader only, since all have signed the same."""


class Released(Wire):
    kind: Literal["released"] = "released"
    public: str
    sealed_findings: bytes


class Closed(Wire):
    kind: Literal["closed"] = "closed"


Answer = Refused | Discovered | Adapted | Checked | Wait | Ready | Begun | Shared | Signed | Released | Closed


class Reply(Wire):
    version: str = __version__
    body: Annotated[Answer, Key(discriminator="kind")]
