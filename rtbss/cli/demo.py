"""`rtbss demo`"""

from argparse import Namespace
from dataclasses import replace

from rtbss.audio.files.stdout import STDOUT
from rtbss.cli.messages import complain
from rtbss.cli.setup import new_separator, plan_from, settings_from
from rtbss.evaluation import scenes


def run(args: Namespace) -> int:
    settings, plan = settings_from(args), plan_from(args)
    plan = replace(plan, raw=plan.raw or plan.path not in (None, STDOUT))
    plan.check(scenes.RATE, [], args.force)
    separator = new_separator(scenes.RATE, settings, args.background)

    from rtbss.cli.playthrough import play_through
    from rtbss.evaluation.truth import TrueSir

    scene, title = scenes.conversation(args.room), f"demo: two synthetic voices in a simulated {args.room}"
    complain(title)
    status = play_through([scene.mixture], separator, plan, args, title, TrueSir(scene.images, scenes.RATE))
    if not plan.path:
        complain("to listen, run it again with `-o demo.wav`: that saves the result and the mixture")
    return status
