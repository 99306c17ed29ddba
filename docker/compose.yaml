# Airflow, PostgreSQL and a Spark cluster on one machine. `make docker/.env` draws the secrets; see docs/how-to/cluster.md.
name: synthouse

x-image: &image
  image: synthouse
  pull_policy: never
  restart: unless-stopped
  volumes:
    # Every container sees the same files at the same paths.
    - ../dags:/opt/synthouse/dags:ro
    - work:/opt/synthouse/dags/configs/.synthouse  # the default workdir, which must be writable
    - demo:/opt/synthouse/synthouse-demo
    - data:/data
    - logs:/opt/airflow/logs

x-airflow: &airflow
  <<: *image
  depends_on:
    set-up: {condition: service_completed_successfully}
  environment: &settings
    AIRFLOW__CORE__EXECUTOR: CeleryExecutor
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run make docker/.env}
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /opt/airflow/logs/passwords.json
    AIRFLOW__API__SECRET_KEY: ${API_SECRET:?run make docker/.env}
    AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run make docker/.env}
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow:${POSTGRES_PASSWORD:?run make docker/.env}@postgres/airflow
    AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?run make docker/.env}@redis:6379/0
    AIRFLOW_CONN_SPARK_DEFAULT: '{"conn_type": "spark", "host": "spark://spark-master", "port": 7077}'

services:
  postgres:
    image: postgres:17
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make docker/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, localhost, --username, airflow]
      interval: 5s
      retries: 20

  redis:
    image: redis:7.2
    user: redis
    restart: unless-stopped
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?run make docker/.env}"]

  set-up:
    <<: *image
    build: {context: .., dockerfile: docker/Dockerfile}
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}
    environment: *settings
    command: [airflow, db, migrate]

  api-server:
    <<: *airflow
    command: [airflow, api-server]
    ports: ["127.0.0.1:8080:8080"]

  scheduler:
    <<: *airflow
    command: [airflow, scheduler, --skip-serve-logs]

  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]

  worker:
    <<: *airflow
    command: [airflow, celery, worker, --concurrency, "4", --skip-serve-logs]

  # Takes the training of configs that have airflow.train_queue: gpu.
  gpu-worker:
    <<: *airflow
    profiles: [gpu]
    command: [airflow, celery, worker, --queues, gpu, --concurrency, "1", --skip-serve-logs]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  spark-master:
    <<: *image
    depends_on:
      set-up: {condition: service_completed_successfully}
    environment:
      SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false
    command: [spark-class, org.apache.spark.deploy.master.Master, --host, spark-master, --webui-port, "8081"]
    ports: ["127.0.0.1:8081:8081"]

  spark-worker:
    <<: *image
    depends_on: [spark-master]
    command:
      [spark-class, org.apache.spark.deploy.worker.Worker, --cores, "2", --memory, 2g, --work-dir, /tmp/spark,
       "spark://spark-master:7077"]
    deploy: {replicas: 2}

volumes:
  postgres:
  work:
  demo:
  data:
  logs:
