"""Enough of gcloud for the launcher. A machine is the folder $CLOUD/machine, and its workers run commands for real.

With $CLOUD/preempt, the first machine is taken away once its job has started.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

cloud, words = Path(os.environ["CLOUD"]), sys.argv[1:]
machine, options = cloud / "machine", dict(word.split("=", 1) for word in words if word[:2] == "--" and "=" in word)
workers = [machine / str(n) for n in range(2 if "tpus" in words else 1)]
with (cloud / "calls").open("a") as calls:
    print(json.dumps(words), file=calls)

if (cloud / "preempt").exists() and (machine / "0/jaxsurg-job/started").exists():
    (cloud / "preempt").unlink()
    (machine / "preempted").touch()
preempted = (machine / "preempted").exists()

if "create" in words:
    for worker in workers:
        worker.mkdir(parents=True)
elif not machine.exists():
    sys.exit("ERROR: NOT_FOUND: the resource was not found")
elif "delete" in words:
    machine.rename(cloud / f"deleted-{len(list(cloud.glob('deleted-*')))}")
elif "describe" in words:
    answers = {"state.state": "ACTIVE", "networkEndpoints[].ipAddress": "10.0.0.1;10.0.0.2"}
    answers |= {"state": "PREEMPTED", "status": "STOPPING"} if preempted else {"state": "READY", "status": "RUNNING"}
    print(answers[options["--format"][6:-1]])
elif preempted:
    sys.exit("ssh: connection timed out")
elif "scp" in words:
    for worker in workers:
        shutil.copy(words[words.index("scp") + 1], worker)
else:
    for worker in workers if options.get("--worker", "all") == "all" else [workers[int(options["--worker"])]]:
        if status := subprocess.run(["bash", "-c", options["--command"]], cwd=worker).returncode:
            sys.exit(status)
