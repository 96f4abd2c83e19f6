FROM python:3.13-slim AS build
WORKDIR /src
RUN python -m venv /opt/routines
COPY requirements.txt ./
RUN /opt/routines/bin/pip install --no-cache-dir --no-deps --requirement requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY routines routines
COPY beat_schedule beat_schedule
COPY workers workers
RUN /opt/routines/bin/pip install --no-cache-dir --no-deps .

FROM python:3.13-slim
COPY --from=build /opt/routines /opt/routines
RUN useradd --uid 10001 --create-home routines && install --directory --owner routines /data
ENV PATH=/opt/routines/bin:$PATH PYTHONUNBUFFERED=1 ROUTINES_DATA_DIR=/data
USER 10001
WORKDIR /home/routines
CMD ["celery", "-A", "routines_workers.app", "worker", "--loglevel", "INFO"]
