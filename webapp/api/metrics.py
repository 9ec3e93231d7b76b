"""Prometheus metrics: those of Litestar's plugin, and the state of the store."""

from collections.abc import Iterator

from litestar import Response, get
from litestar.plugins.prometheus import PrometheusController
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from cc2.runtime.registry import Registry
from cc2.runtime.runs import reads
from cc2.runtime.store import chain
from cc2.runtime.store.repositories import workers

from ..http import RequestContext


class Metrics(PrometheusController):
    """The `/metrics` route."""

    @get(sync_to_thread=True)
    def get(self, request: RequestContext) -> Response[bytes]:
        text = generate_latest(REGISTRY) + generate_latest(_StoreState(request.registry))
        return Response(text, headers={"content-type": CONTENT_TYPE_LATEST})


class _StoreState(Collector):
    """Collects the gauges from the store on each scrape."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with self._registry.store.read() as tx:
            gauges = {
                "generation": ("The current generation.", self._registry.current(tx)),
                "waiting": ("Calls and questions that wait for a person.", reads.waiting_count(tx)),
                "workers": ("Live workers.", len(workers.live(tx))),
                "certificates": ("Certificates in the hash chain.", chain.state(tx).length),
            }
            counts = reads.live_counts(tx)
        for name, (meaning, value) in gauges.items():
            yield GaugeMetricFamily(f"cc2_{name}", meaning, value)
        runs = GaugeMetricFamily("cc2_live_runs", "Runs that have not ended.", labels=["state"])
        for state, count in counts.items():
            runs.add_metric([state], count)
        yield runs
