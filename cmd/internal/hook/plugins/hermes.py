# Written by sermo hook install, which will overwrite any change.
import json
import os
import subprocess

HOOK = ["sermo"]


def guard(tool_name=None, args=None, **_):
    if tool_name != "terminal":
        return None
    try:
        request = {"tool_input": args, "cwd": os.environ.get("TERMINAL_CWD") or os.getcwd()}
        hook = subprocess.run(HOOK, input=json.dumps(request).encode(), capture_output=True, timeout=20, check=True)
        answer = json.loads(hook.stdout)
        if answer["decision"] == "allow":
            return None
        reason = answer["reason"]
    except Exception as error:  # some versions of Hermes would log it and run the command
        reason = f"sermo: cannot judge the command: {error}"
    return {"action": "block", "message": reason}


def register(context):
    context.register_hook("pre_tool_call", guard)
