"""The only user of Grafana's SDK. No panel can be made without a unit and a description."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import NamedTuple

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import BigValueGraphMode, DataSourceRef

from dashboards.queries import of_accounts, series

TAG = "threadpage-bridge"
DATASOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")


def figure(
    title: str, description: str, unit: str, query: str, red_from: float | None = None
) -> stat.Panel:
    """One number, a sixth of a row wide."""
    steps = [model.Threshold(color="text")]  # also the colour of "No data"
    if red_from is not None:
        steps.append(model.Threshold(red_from, "red"))
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .unit(unit)
        .datasource(DATASOURCE)
        .with_target(_target(query, "A").instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
        .graph_mode(BigValueGraphMode.NONE)
        .span(4)
        .height(4)
    )


def graph(title: str, description: str, unit: str, lines: Mapping[str, str]) -> timeseries.Panel:
    """Half a row wide. `lines` maps legends to queries."""
    panel = (
        timeseries.Panel()
        .title(title)
        .description(description)
        .unit(unit)
        .datasource(DATASOURCE)
        .legend(common.VizLegendOptions().show_legend(True))
        .min(0)
        .span(12)
        .height(8)
    )
    for letter, (legend, query) in zip(ascii_uppercase, lines.items(), strict=False):
        panel.with_target(_target(query, letter).legend_format(legend).range())
    return panel


class Board(NamedTuple):
    name: str  # of its file and in its UID, on which links and bookmarks depend
    title: str
    tasks: Sequence[str]  # the kinds of task that it can be narrowed to, besides accounts
    panels: Sequence[stat.Panel | timeseries.Panel]

    def to_json(self) -> str:
        siblings = dashboard.DashboardLink("Gateway").type(model.DashboardLinkType.DASHBOARDS)
        board = (
            dashboard.Dashboard(f"ThreadPage bridge: {self.title}")
            .uid(f"{TAG}-{self.name}")
            .tags([TAG])
            .time("now-6h", "now")
            .refresh("1m")
            .tooltip(model.DashboardCursorSync.CROSSHAIR)
            .link(siblings.tags([TAG]).include_vars(True).keep_time(True))
            .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
            .with_variable(_variable("namespace", "bridge_store_up"))
            .with_variable(_variable("job", 'bridge_store_up{namespace="$namespace"}'))
        )
        choices = {kind: of_accounts(f"{kind}_state") for kind in self.tasks}
        for label, selector in ({"account": series("feed_state")} | choices).items():
            everything = model.VariableOption(text="All", value="$__all")
            variable = _variable(label, selector).multi(True).include_all(True)
            board.with_variable(variable.all_value(".*").current(everything))
        for number, panel in enumerate(self.panels, start=1):
            board.with_panel(panel.id(number))
        return JSONEncoder(sort_keys=True, indent=2).encode(board.build()) + "\n"


def _target(query: str, letter: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(DATASOURCE).expr(query).ref_id(letter)


def _variable(label: str, selector: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .datasource(DATASOURCE)
        .query(f"label_values({selector}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )
