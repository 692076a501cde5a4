"""The sentences that state a result, shared by the terminal and the page."""

from typing import Any

from downslope.notes import counted, figure


def headlines(result: dict[str, Any], full: bool) -> list[str]:
    scores = result["scores"]
    return [
        f"{result['question']} by {result['method']}, on {rows_used(result)}.",
        error_sentence(scores["held_out"], "Held-out error"),
        _fit_sentence(scores, full),
    ]


def rows_used(result: dict[str, Any]) -> str:
    read = counted(result["rows_read"], "row")
    return (
        read if result["rows_used"] == result["rows_read"] else f"{result['rows_used']:,} of {read}"
    )


def error_sentence(scores: dict[str, Any], title: str) -> str:
    return (
        f"{title}: RMSE {figure(scores['rmse'])} (guessing the mean: "
        f"{figure(scores['baseline']['rmse'])}), MAE {figure(scores['mae'])}, "
        f"R² {share(scores['r2'])}."
    )


def share(value: float | None) -> str:
    """Three decimals, or as many more as it takes to tell the value from 1."""
    if value is None or abs(value) > 100:
        return figure(value)
    places = next((n for n in range(3, 9) if round(value, n) != 1), 3)
    return f"{value:.{places}f}"


def p_value(value: float | None, full: bool = False) -> str:
    if value is None or full:
        return figure(value, 3)
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def _fit_sentence(scores: dict[str, Any], full: bool) -> str:
    parts = [f"R² {share(scores['r2'])}"]
    if scores["adjusted_r2"] is not None:
        parts[0] += f" (adjusted {share(scores['adjusted_r2'])})"
    named = {"residual_sd": "residual SD", "f": "F", "aic": "AIC"}
    if full:
        named |= {"f_p_value": "p of F", "bic": "BIC", "df_residual": "residual df"}
    parts += [
        f"{label} {figure(scores[key])}" for key, label in named.items() if scores[key] is not None
    ]
    return f"Fit: {', '.join(parts)}."
