# One image for Airflow, Spark's master and workers, and training, so that all have the same Python and the same code.
FROM python:3.11-slim-bookworm

# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps tini tzdata \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/synthouse
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY synthouse synthouse
RUN pip install --no-cache-dir --constraint constraints.txt ".[airflow,delta,iceberg,deploy]"
COPY dags dags

RUN useradd --uid 50000 --create-home synthouse \
    && install --directory --owner synthouse /opt/airflow /opt/airflow/logs /opt/synthouse/synthouse-demo /data \
        /opt/synthouse/dags/configs/.synthouse
ENV AIRFLOW_HOME=/opt/airflow \
    AIRFLOW__CORE__DAGS_FOLDER=/opt/synthouse/dags \
    AIRFLOW__CORE__LOAD_EXAMPLES=false
USER 50000
WORKDIR /data
ENTRYPOINT ["tini", "--"]
CMD ["synthouse", "--help"]
