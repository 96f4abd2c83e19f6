"""`why`, for a task's enqueued jobs and for one job."""

from routines.definitions.requests import is_task_group
from routines.diagnostics.job_stories import Story, story_of_job
from routines.diagnostics.survey import Survey
from routines.model.states import UNFINISHED
from routines.model.words import counted
from routines.schedule.values import Moment, moment


def story_without_routine(survey: Survey, id: str, at: Moment | None) -> tuple[int | None, Story] | None:
    """Tell of the job with this id, or of a task's latest job that has come due, or else of its next."""
    store = survey.store
    if is_task_group(store, survey.catalog, id):
        last = survey.now if at is None else moment("at", at) + 999
        jobs = store.history.between(id, 0, last, limit=1) or store.enqueued.coming("routine", id, 1)
        if not jobs:
            return None, Story("unknown", "No job of this task is on record.", "Call `rt.enqueue`.")
        story, (waiting,) = story_of_job(survey, jobs[0]), store.enqueued.by_routine([id])
        if others := waiting - (jobs[0]["state"] in UNFINISHED):
            sentence = f"The task has {counted(others, 'other job')} under way or to come."
            story = story._replace(details=(*story.details, sentence))
        return jobs[0]["slot"], story
    return next(((job["slot"], story_of_job(survey, job)) for job in store.history.read([id.lower()])), None)
