"""`rtbss demo`"""

from argparse import Namespace
from dataclasses import replace

from rtbss.audio.files.stdout import STDOUT
from rtbss.cli.messages import complain
from rtbss.cli.setup import check_files, new_separator, plan_from, settings_from
from rtbss.evaluation import scenes
from rtbss.text import in_words
lazy from rtbss.cli.playthrough import play_through
lazy from rtbss.evaluation.truth import TrueSir


def run(args: Namespace) -> int:
    microphones = args.microphones or args.talkers or (4 if args.room in scenes.LARGE_ROOMS else 2)
    settings, plan = settings_from(args, microphones), plan_from(args, microphones)
    room = scenes.room_for(args.room, settings.outputs, microphones)
    plan = replace(plan, raw=plan.raw or plan.path not in (None, STDOUT))
    check_files(args, plan, scenes.RATE, [])
    separator = new_separator(scenes.RATE, settings, args.background, args.profile)

    scene, title = (
        scenes.conversation(room, settings.outputs, microphones),
        f"demo: {in_words(settings.outputs)} synthetic voices, simulated {room}",
    )
    complain(title)
    status = play_through([scene.mixture], separator, plan, args, title, TrueSir(scene.images, scenes.RATE))
    if not plan.path:
        complain("to listen, run it again with `-o demo.wav`: that saves the result and the mixture")
    return status
