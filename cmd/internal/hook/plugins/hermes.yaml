# Written by sermo hook install, which will overwrite any change.
name: sermo
version: "1"
description: Asks sermo before each terminal command.
provides_hooks: [pre_tool_call]
