from recall_service.store.projects import ProjectFinder


def project_of(cwd, git_remote=None, started_in=None):
    """As a host that remembers no folders names it."""
    return ProjectFinder().of_session(cwd, git_remote, started_in)
