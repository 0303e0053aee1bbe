"""The result of `typedmp bench`, for people and for scripts."""

import dataclasses
import json
import textwrap
from dataclasses import dataclass

from typedmp._cli.bench.comparison import Comparison
from typedmp._cli.bench.search import Advice, stage_seconds
from typedmp._cli.bench.trials import Trials, spell

_VERDICTS = {
    True: "The batches agree",
    False: "The batches DIFFER",
    None: "Cannot tell whether the batches agree",
}


@dataclass(frozen=True)
class Report:
    target: str
    trials: Trials
    comparison: Comparison
    advice: Advice
    warnings: list[str]

    @property
    def speedup(self) -> float:
        return self.comparison.typedmp.samples_per_second / self.comparison.torch.samples_per_second

    def as_json(self) -> str:
        comparison, stats = self.comparison, self.comparison.stats
        tried = [
            {"settings": setup.arguments(), **dataclasses.asdict(pace)}
            for setup, pace in self.advice.tried.items()
        ]
        record = {
            "target": self.target,
            "batch_size": self.trials.batch_size,
            "workers": stats.workers,
            "step_ms": self.trials.step_seconds * 1000,
            "batches": stats.batches,
            "samples": stats.samples,
            "whole_epoch": self.trials.whole_epoch,
            "rates_include_start_up": self.trials.counts_start_up,
            "agree": comparison.agreement.agree,
            "agreement": comparison.agreement.detail,
            "torch": dataclasses.asdict(comparison.torch),
            "typedmp": dataclasses.asdict(comparison.typedmp),
            "speedup": self.speedup,
            "seconds_per_batch": stage_seconds(stats),
            "tried": tried,
            "settings": self.advice.settings,
            "notes": self.advice.notes,
            "warnings": self.warnings,
        }
        return json.dumps(record, indent=2)

    def as_text(self) -> str:
        sections = self._heading(), self._figures(), self._stages(), self._settings()
        return "\n\n".join("\n".join(lines) for lines in sections)

    def _heading(self) -> list[str]:
        stats, agreement = self.comparison.stats, self.comparison.agreement
        given = spell({"batch_size": self.trials.batch_size, "num_workers": stats.workers})
        extent = "one epoch of" if self.trials.whole_epoch else "the first"
        return [
            f"{self.target} with {given}: {extent} {stats.batches:,} batches",
            _wrap(f"{_VERDICTS[agreement.agree]}: {agreement.detail}."),
            *(_wrap(f"Warning: {warning}") for warning in self.warnings),
        ]

    def _figures(self) -> list[str]:
        lines = [f"{'':9}{'samples/s':>12}{'first batch':>14}{'peak memory':>14}"]
        if self.trials.step_seconds:
            lines[0] += f"{'in steps':>11}"
        for name, row in ("torch", self.comparison.torch), ("typedmp", self.comparison.typedmp):
            peak = row.peak_memory_bytes
            memory = "not measured" if peak is None else f"{peak / 2**20:,.0f} MiB"
            first = f"{row.first_batch_seconds * 1000:,.1f} ms"
            rate, busy = _rate(row.samples_per_second), _share(row.busy_share)
            lines.append(f"  {name:7}{rate:>12}{first:>14}{memory:>14}{busy:>11}".rstrip())
        start_up = "with" if self.trials.counts_start_up else "after"
        return [
            *lines,
            f"typedmp runs at {self.speedup:.2f} times torch's speed, {start_up} start-up.",
        ]

    def _stages(self) -> list[str]:
        stages = stage_seconds(self.comparison.stats)
        total = sum(stages.values()) or 1
        rows = (f"  {name:8}{s * 1000:11.3f} ms{s / total:6.0%}" for name, s in stages.items())
        return ["Where typedmp's time goes, for each batch:", *rows]

    def _settings(self) -> list[str]:
        tried = sorted(self.advice.tried.items(), key=lambda item: -item[1].samples_per_second)
        busy = " and the share of the time in steps" if self.trials.step_seconds else ""
        return [
            f"Settings tried, with samples/s{busy}:",
            *(
                f"  {_rate(pace.samples_per_second):>12}{_share(pace.busy_share)}"
                f"  {spell(setup.arguments())}"
                for setup, pace in tried
            ),
            "",
            f"Use: typedmp.DataLoader(..., {spell(self.advice.settings)})",
            *(_wrap(f"- {note}") for note in self.advice.notes),
        ]


def _rate(samples_per_second: float) -> str:
    return f"{samples_per_second:,.{0 if samples_per_second >= 100 else 2}f}"


def _share(share: float | None) -> str:
    return "" if share is None else f"{share:6.0%}"


def _wrap(text: str) -> str:
    return textwrap.fill(text, 88, subsequent_indent="  ")
