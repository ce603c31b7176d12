"""Recent runs, kept so that the server can show them."""

from passwire_server.runs.task import Publish, Task


class RecentRuns:
    def watch(self, task: Task) -> Publish:
        """Return a function to call with each of the run's responses before it is sent."""
        return lambda response: None
