"""`rtbss devices`"""

from argparse import Namespace

from rtbss.audio.devices import portaudio
from rtbss.errors import RtbssError
from rtbss.text import printable


def run(args: Namespace) -> None:
    devices = portaudio.devices()
    if not devices:
        raise RtbssError("there are no sound devices: plug one in, or try `rtbss demo`, which needs none")
    for device in devices:
        obstacle = portaudio.obstacle(device)
        uses = [f"not for --device alone: {obstacle}" if obstacle else "good for --device"]
        uses += ["good for --output-device"] * bool(device.outputs) + ["the default input"] * device.default_input
        print(f"{device.index:3}  {printable(device.name)} ({device.host})")
        print(f"     {device.inputs} in, {device.outputs} out, {device.rate} Hz; {printable('; '.join(uses))}")
