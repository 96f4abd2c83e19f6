"""The base class of every task."""

from celery.contrib.django.task import DjangoTask


class AuditedTask(DjangoTask):
    """Writes down each run of the project's own tasks."""

    def after_return(self, status, retval, task_id, args, kwargs, einfo):
        from tenants.models import TaskRun  # Celery loads this class before Django has loaded its models.

        if self.name.startswith("tenants."):
            queue = self.request.delivery_info["routing_key"]
            TaskRun.objects.create(task_id=task_id, name=self.name, queue=queue, status=status)
