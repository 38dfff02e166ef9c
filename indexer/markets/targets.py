"""The markets to observe. An entry holds identity alone: oracles, admins and thresholds come from the chain."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from ledgerfold.indexer.stellar import addresses

AdapterName: TypeAlias = Literal["BlendAdapter", "KineticAdapter"]
_Link: TypeAlias = Annotated[str, Meta(pattern=r"^https?://[^\s\x00]+\Z")]
_Name: TypeAlias = Annotated[str, Meta(pattern=r"^[^\x00-\x1f]{1,100}\Z")]
_Prose: TypeAlias = Annotated[str, Meta(pattern=r"^[^\x00]+\Z")]


class DeployedOn(Struct, frozen=True, forbid_unknown_fields=True):
    """The protocol whose contracts a market runs on, when that is not the market's own."""

    host: _Name
    label: _Name


class Finding(Struct, frozen=True, forbid_unknown_fields=True):
    """The operator's note about a market, and how a reader can check it. It is never scored."""

    title: _Name
    body: tuple[_Prose, ...]  # paragraphs
    verify: _Prose


class Target(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """`msgspec.convert(entry, Target)` checks a config entry."""

    id: Annotated[str, Meta(pattern=r"^[a-z0-9][a-z0-9-]{0,63}\Z")]
    name: _Name
    adapter: AdapterName
    contract_id: str
    site: _Link | None = None
    docs: _Link | None = None
    logo: Annotated[str, Meta(pattern=r"^/[\w-][\w./-]*\Z")] | None = None  # self-hosted
    deployed_on: DeployedOn | None = None
    chain: Literal["stellar"] = "stellar"
    findings: tuple[Finding, ...] = ()

    def __post_init__(self) -> None:
        if not addresses.is_contract(self.contract_id):
            raise ValueError(f"contractId {self.contract_id!r} is not a contract's address (C…)")


_BLEND_POOL = DeployedOn("Blend", "Blend V2 pool")

MAINNET_TARGETS = (
    Target(
        "blend",
        "Blend",
        "BlendAdapter",
        "CAJJZSGMMM3PD7N33TAPHGBUGTB43OC73HVIK2L2G6BNGGGYOSSYBXBD",
        site="https://www.blend.capital",
        docs="https://docs.blend.capital",
    ),
    Target(
        "yieldblox",
        "YieldBlox",
        "BlendAdapter",
        "CCCCIQSDILITHMM7PBSLVDT5MISSY7R26MNZXCX4H7J5JQ5FPIYOGYFS",
        site="https://www.yieldblox.xyz",
        deployed_on=_BLEND_POOL,
    ),
    Target(
        "etherfuse",
        "Etherfuse",
        "BlendAdapter",
        "CDMAVJPFXPADND3YRL4BSM3AKZWCTFMX27GLLXCML3PD62HEQS5FPVAI",
        site="https://etherfuse.com",
        docs="https://docs.etherfuse.com",
        deployed_on=_BLEND_POOL,
    ),
    Target(
        "kinetic",
        "Kinetic",
        "KineticAdapter",
        "CCTUJZLYFAW7ZNQD2SXMUZIHBUUJJICYRKWLZJ6SK6TGNAWNXOJIV6J7",
        site="https://k2lend.com",
        docs="https://docs.k2lend.com",
    ),
)
