"""The command-line apps, installed as `nli_apps`."""
