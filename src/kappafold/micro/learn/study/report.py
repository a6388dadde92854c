"""The study as tables and as one page."""

from collections.abc import Mapping

from kappafold._core.display import Table
from kappafold._core.files import PathLike
from kappafold._core.report import write_report
from kappafold.micro.learn.mining.report import trial_table
from kappafold.micro.learn.study.claims import claims
from kappafold.micro.learn.study.figures import study_figures
from kappafold.micro.learn.study.result import ITERATIONS, TITLES, NetworkScores, Scores, Study
from kappafold.micro.learn.tables import error_table, percent


def finding(study: Study) -> str:
    """Which claims hold, and which model is best."""
    network = next(iter(study.networks))
    tested = claims(study, network)
    failed = ", ".join(f'"{claim.statement}"' for claim in tested if not claim.reproduced)
    error, best = min(
        (scores.views.pooled, f"{name} ({TITLES[branch]})")
        for branch, each in study.networks.items()
        for name, scores in each.models.items()
    )
    sentences = [
        f"The {TITLES[network]} reproduces {sum(claim.reproduced for claim in tested)} of the paper's "
        f"{len(tested)} claims, on {study.size.test_images:,} unseen generated images.",
        f"Not reproduced: {failed}." if failed else "",
        "" if network == "paper" else "It is not the paper's own network, which --network paper adds.",
        f"The best model at R = 5 is {best}, with a pooled error of {percent(error)}.",
    ]
    return " ".join(filter(None, sentences))


def study_tables(study: Study) -> dict[str, list[Table]]:
    """The report's tables by section. Most sections have one for each network."""
    networks = {TITLES[name]: scores for name, scores in study.networks.items()}
    tradeoffs = [
        [
            each.method,
            f"{each.contrast:g}",
            f"{each.time_ms:.3g}",
            percent(each.errors.pooled),
            percent(each.errors.rms),
        ]
        for each in study.tradeoffs
    ]
    return {
        "claims": [_claims_table(study, network) for network in study.networks],
        "mining": [trial_table({ITERATIONS[name]: trial for name, trial in study.mining.items()})],
        "models": [_scores_table(f"{title}, R = 5", each.models) for title, each in networks.items()],
        "consistency": [_consistency_table(title, each) for title, each in networks.items()],
        "contrasts": [
            _scores_table(
                title, {f"R = {contrast:g}": scores for contrast, scores in each.by_contrast.items()}
            )
            for title, each in networks.items()
        ],
        "tradeoffs": [
            Table(["method", "contrast", "ms an image", "pooled error", "per-sample RMS"], tradeoffs)
        ],
    }


def write_study_report(path: PathLike, study: Study, *, force: bool = False) -> None:
    """Write the study as one HTML file."""
    write_report(
        path,
        "kappafold.micro.learn",
        "study.html",
        force=force,
        study=study,
        titles=TITLES,
        finding=finding(study),
        claims=list(zip(*(claims(study, network) for network in study.networks), strict=True)),
        tables=study_tables(study),
        figures=study_figures(study),
    )


def _claims_table(study: Study, network: str) -> Table:
    rows = [[each.statement, each.paper, each.ours, each.verdict] for each in claims(study, network)]
    return Table(["the paper's claim", "its figure", f"here, the {TITLES[network]}", "verdict"], rows)


def _scores_table(title: str, scores: Mapping[str, Scores]) -> Table:
    table = error_table(title, {name: each.views for name, each in scores.items()})
    rows = [
        [*row, percent(each.one_view.pooled)] for row, each in zip(table.rows, scores.values(), strict=True)
    ]
    return Table([*table.header, "pooled, one view"], rows)


def _consistency_table(title: str, scores: NetworkScores) -> Table:
    rows = [
        [
            name,
            *map(percent, (each.shifted, each.turned, min(each.by_quarter_turn), max(each.by_quarter_turn))),
        ]
        for name, each in scores.consistency.items()
    ]
    return Table(
        [title, "scatter, shifted", "scatter, turned", "error, best turn", "error, worst turn"], rows
    )
