"""The tables of the registry, the certificates and the workers. Times are seconds since the epoch; JSON is text."""

from sqlalchemy import BigInteger, Double, Index, MetaData, Table, text
from sqlmodel import Field, SQLModel


class Stored(SQLModel):
    """Has its own metadata, so that an application's `SQLModel.metadata` never sees these tables."""

    metadata = MetaData()


def table_of(model: type[Stored]) -> Table:
    return Stored.metadata.tables[str(model.__tablename__)]


def _partial_index(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


class RegistryRow(Stored, table=True):
    """The only row. `edition` also counts what makes no generation: new layouts and revocations."""

    __tablename__ = "cc2_registry"

    plan_format: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    generation: int
    edition: int


class GenerationRow(Stored, table=True):
    __tablename__ = "cc2_generations"

    number: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    time: float = Field(sa_type=Double)
    action: str
    reason: str
    reviewer: str
    sentence: str
    certificate: str
    manifest: str | None
    impact: str | None


class BindingRow(Stored, table=True):
    """What a name stands for, from generation `since` up to but not including `until`.

    `digest` is of the meaning, and never changes. `content` and `sources` follow the layout of the files.
    """

    __tablename__ = "cc2_bindings"
    __table_args__ = (
        Index("cc2_bindings_since", "since"),
        Index("cc2_bindings_until", "kind", "until", "name"),
        Index("cc2_bindings_scope", "scope", "until"),
        Index("cc2_bindings_revision", "kind", "name", "revision", "since"),
    )

    kind: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    since: int = Field(primary_key=True)
    until: int | None
    revision: str | None
    scope: str | None
    origin: str
    digest: str
    sources: str
    content: str


class MemberRow(Stored, table=True):
    """The agent was a member of the coalition in some generation."""

    __tablename__ = "cc2_members"

    agent: str = Field(primary_key=True)
    coalition: str = Field(primary_key=True)


class ProofRow(Stored, table=True):
    """`basis` says what the proof read. A refused proof's `generation` is the one it left standing."""

    __tablename__ = "cc2_proofs"

    coalition: str = Field(primary_key=True)
    admissible: bool = Field(primary_key=True)
    generation: int = Field(primary_key=True)
    time: float = Field(sa_type=Double)
    basis: str
    certificate: str
    sources: str
    plan: str
    proof: str


class FloorRow(Stored, table=True):
    """What is remembered of one holder's floors, and the generation that entrenched each. Never deleted."""

    __tablename__ = "cc2_floors"

    kind: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    generations: str
    memory: str


class RevocationRow(Stored, table=True):
    """`tool` is empty when the whole agent is revoked."""

    __tablename__ = "cc2_revocations"

    agent: str = Field(primary_key=True)
    tool: str = Field(primary_key=True)
    time: float = Field(sa_type=Double)
    reason: str
    reviewer: str
    certificate: str


class BlobRow(Stored, table=True):
    __tablename__ = "cc2_blobs"

    digest: str = Field(primary_key=True)
    content: str


class CertificateRow(Stored, table=True):
    """`position` and `link` are set on sealing. The other columns repeat parts of `event`, for searching.

    Ids sort by time, so each index serves a filter, a stretch of time and paging at once. Their trailing columns
    let a second filter be applied without reading the events.
    """

    __tablename__ = "cc2_certificates"
    __table_args__ = (
        Index("cc2_certificates_position", "position", unique=True),
        Index("cc2_certificates_agent", "agent", "id", "outcome", "kind"),
        Index("cc2_certificates_outcome", "outcome", "id", "kind", "rule"),
        Index("cc2_certificates_kind", "kind", "id", "outcome"),
        Index("cc2_certificates_generation", "generation", "id"),
        _partial_index("cc2_certificates_rule", "rule", "id", where="rule IS NOT NULL"),
        _partial_index("cc2_certificates_run", "run", "id", where="run IS NOT NULL"),
        _partial_index("cc2_certificates_unsealed", "id", where="position IS NULL"),
    )

    id: str = Field(primary_key=True)
    position: int | None = Field(sa_type=BigInteger)
    time: float = Field(sa_type=Double)
    kind: str
    outcome: str
    agent: str | None
    revision: str | None
    generation: int | None
    run: str | None
    rule: str | None
    digest: str
    link: str | None
    event: str


class WorkerRow(Stored, table=True):
    __tablename__ = "cc2_workers"

    id: str = Field(primary_key=True)
    host: str
    pid: int
    started_at: float = Field(sa_type=Double)
    seen_at: float = Field(sa_type=Double)
    expires_at: float = Field(sa_type=Double)
    generation: int | None
    problem: str | None
    manifest: str | None


REGISTRY = table_of(RegistryRow)
GENERATIONS = table_of(GenerationRow)
BINDINGS = table_of(BindingRow)
MEMBERS = table_of(MemberRow)
PROOFS = table_of(ProofRow)
FLOORS = table_of(FloorRow)
REVOCATIONS = table_of(RevocationRow)
BLOBS = table_of(BlobRow)
CERTIFICATES = table_of(CertificateRow)
WORKERS = table_of(WorkerRow)
