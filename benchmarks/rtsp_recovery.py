"""How soon frames come again after an RTSP outage: python -m benchmarks.rtsp_recovery"""

import logging
import time

from edge_app.sources.capture import Capture
from tests.edge_app.sources.rigs import RtspCamera, good, read_until

OUTAGES = (0.5, 1.3, 2.1, 3.4)  # seconds after it is noticed, to meet each phase of the back-off


def main() -> None:
    logging.disable()
    camera = RtspCamera()
    try:
        with Capture(camera.url()) as capture:
            read_until(capture, good)
            for fail, mend in ((camera.kill, camera.start), (camera.stall, camera.resume)):
                noticed, back = [], []
                for seconds in OUTAGES:
                    began = time.monotonic()
                    fail()
                    read_until(capture, lambda frame: not good(frame) and not capture.connected)
                    noticed.append(time.monotonic() - began)
                    time.sleep(seconds)
                    mend()
                    began = time.monotonic()
                    read_until(capture, good)
                    back.append(time.monotonic() - began)
                print(
                    f"{fail.__name__}: noticed in {max(noticed):.2f} s, back in {max(back):.2f} s"
                )
    finally:
        camera.kill()


if __name__ == "__main__":
    main()
