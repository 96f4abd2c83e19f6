"""Shows whether memory levels off: `scripts/benchmark soak`."""

import time

import click
import psutil

from .stage import OURS, Stage


@click.command()
@click.option("--minutes", default=20, help="How long to run.")
def main(minutes):
    """Run flows, a fan-out, plain tasks, a backlog and edits with small retention limits."""
    with Stage(OURS) as stage:
        stage.module = "benchmarks.apps.soaked"
        stage.call("set_up")
        beat, worker = (psutil.Process(process.pid) for process in (stage.beat(), stage.worker()))
        stage.start_call("keep_changing", minutes * 60)
        began = time.time()
        click.echo("| Minute | Jobs ended | Beat, MB | Worker and children, MB | Redis, MB | Keys |")
        click.echo("|--:" * 6 + "|")
        for minute in range(1, minutes + 1):
            time.sleep(max(began + minute * 60 - time.time(), 0))
            stage.redis.slowlog_reset()  # The stage keeps a long one, which would count as growth.
            workers = sum(process.memory_info().rss for process in (worker, *worker.children()))
            sizes = " | ".join(
                f"{size / 1e6:.1f}" for size in (beat.memory_info().rss, workers, stage.memory())
            )
            click.echo(f"| {minute} | {stage.call('jobs_ended'):,} | {sizes} | {stage.redis.dbsize()} |")


main()
