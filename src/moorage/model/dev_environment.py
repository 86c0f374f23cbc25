"""What the one job of a dev environment runs."""

from moorage.spec.dev_environment import DevEnvironment

_EDITORS = {
    "vscode": ("VS Code", "vscode://vscode-remote/ssh-remote+"),
    "cursor": ("Cursor", "cursor://vscode-remote/ssh-remote+"),
    "windsurf": ("Windsurf", "windsurf://vscode-remote/ssh-remote+"),
    "zed": ("Zed", "zed://ssh/"),
}
_ESCAPES = "s/%/%25/g; s/ /%20/g; s/#/%23/g; s/?/%3F/g"
_GREETING = """printf 'To connect: ssh %s\\n' "$DSTACK_RUN_NAME" """
_STAY = "while :; do sleep 3600; done"


def commands_of(environment: DevEnvironment) -> tuple[str, ...]:
    """The job prints the link itself: only it knows its folder, and so any client shows it."""
    link = []
    if environment.ide:
        editor, scheme = _EDITORS[environment.ide]
        folder = f"""$(printf %s "$DSTACK_WORKING_DIR" | sed '{_ESCAPES}')"""
        link = [
            f"""printf 'To open it in {editor}: {scheme}%s%s\\n' "$DSTACK_RUN_NAME" "{folder}" """
        ]
    return (*environment.setup, *environment.init, *link, _GREETING, _STAY)
