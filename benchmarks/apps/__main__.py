"""Calls one function of a contender's app, and prints its result as JSON."""

import importlib
import json
import sys

module, function, arguments = sys.argv[1:]
print(json.dumps(getattr(importlib.import_module(module), function)(*json.loads(arguments))))
