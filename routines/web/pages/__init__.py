"""The dashboard's pages. They only read: their buttons call the HTTP API."""

from fastapi import APIRouter

from routines.web.pages import agents, backlogs, editor, jobs, missing, overview, routines, sources, workers

router = APIRouter(include_in_schema=False)
for _module in (overview, editor, routines, jobs, missing, agents, backlogs, sources, workers):
    router.include_router(_module.router)
