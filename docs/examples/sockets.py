"""A separator for each connection, fed from asyncio. Clients send stereo float32 at 16 kHz, and get the talkers back.

python sockets.py PORT
"""

import asyncio
import sys

import numpy as np

import rtbss

RATE = 16_000
FRAME_BYTES = 8


async def serve(reader, writer):
    # Separators release the GIL, so threads keep the loop free, and connections run in parallel.
    separator, data = await asyncio.to_thread(rtbss.Separator, RATE), b""
    while more := await reader.read(1 << 14):
        data += more
        whole = len(data) - len(data) % FRAME_BYTES
        microphones, data = np.frombuffer(data[:whole], "<f4").reshape(-1, 2), data[whole:]
        writer.write((await asyncio.to_thread(separator.process, microphones)).tobytes())
        for event in separator.events():
            if event.output is not None:
                print(f"{event.sample / RATE:.2f} s: {event.kind}, talker {event.output + 1}", flush=True)
        await writer.drain()
    writer.write(separator.flush().tobytes())
    writer.close()


async def main(port):
    async with await asyncio.start_server(serve, "127.0.0.1", port) as server:
        print("Listening on port", server.sockets[0].getsockname()[1], flush=True)
        await server.serve_forever()


asyncio.run(main(int(sys.argv[1])))
