"""What `speed` prints."""

from vlmeval.languages import tr
from vlmeval.models.backend import ModelInfo
from vlmeval.models.local.timing import REPEATS, Speed, Spread
from vlmeval.reports import formatting, notes, terminal
from vlmeval.reports.tables import Table
from vlmeval.runs.provenance import describe_model


def show(info: ModelInfo, speed: Speed, prompt_tokens: int, new_tokens: int) -> None:
    terminal.say(tr("{name}: {text}", name=info.name, text=notes.model(describe_model(info))), "bold")
    rows = [
        _row(tr("time to the first token, ms"), speed.first_token_seconds, 1000),
        _row(tr("prompt, tokens/s"), speed.prompt_rate),
        _row(tr("decoding, tokens/s"), speed.decoding_rate),
    ]
    if speed.picture_seconds and speed.picture_size:
        name = tr("encoding a {size} picture, ms", size="x".join(map(str, speed.picture_size)))
        rows.append(_row(name, speed.picture_seconds, 1000))
    memory = tr("peak memory of the process, MB") if speed.on_cpu else tr("peak memory on the device, MB")
    rows.append([memory, f"{speed.peak_bytes / 2**20:,.0f}", ""])
    terminal.show_table(Table(["", tr("median"), tr("range")], rows))
    terminal.say()
    code = info.detected["class"]
    sentences = [
        tr("Your own code ran: {code}.", code=code)
        if speed.custom_code
        else tr("A stock class ran: {code}.", code=code),
        tr("Hardware: {hardware}.", hardware=speed.hardware),
        tr(
            "{repeats} runs after a warm-up, each one request of {prompt:,} tokens and {new:,} more. This is no score.",
            repeats=REPEATS,
            prompt=prompt_tokens,
            new=new_tokens,
        ),
    ]
    if not speed.cached:
        sentences.append(tr("It has no cache that gives what a whole pass gives, so each token read the whole text."))
    for sentence in sentences:
        terminal.say(sentence, indent=2)


def _row(name: str, spread: Spread, scale: float = 1) -> list[str]:
    median, least, most = (f"{value * scale:,.1f}" for value in (spread.median, spread.least, spread.most))
    return [name, median, formatting.span(least, most)]
