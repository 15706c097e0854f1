"""Read and time a plan with OpenTPS, in its own venv: PLAN [WARM_REPEATS].

OpenTPS models another machine, so only the run time is compared.
"""

import statistics
import sys
import time

from opentps.core.io.dicomIO import readDicomPlan
from opentps.core.processing.planDeliverySimulation.simpleBeamDeliveryTimings import (
    SimpleBeamDeliveryTimings,
)


def seconds():
    start = time.perf_counter()
    SimpleBeamDeliveryTimings(readDicomPlan(sys.argv[1])).getPBSTimings(sort_spots=False)
    return time.perf_counter() - start


seconds()
if sys.argv[2:]:
    print(statistics.median(seconds() for _ in range(int(sys.argv[2]))))
