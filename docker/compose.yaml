# PASSWIRE_TOKEN=... STORE_SECRET=... docker compose -f docker/compose.yaml up --build
name: passwire

x-replica: &replica
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args:
      ENGINES: ${ENGINES:-tirx}
  environment:
    PASSWIRE_TOKEN: ${PASSWIRE_TOKEN:?set PASSWIRE_TOKEN to the token that clients will use}
    PASSWIRE_ALLOWED_HOST: ${PASSWIRE_ALLOWED_HOST:-localhost}
    PASSWIRE_STORE: s3://passwire
    AWS_ENDPOINT_URL: http://store:8333
    AWS_ALLOW_HTTP: "true"
    AWS_ACCESS_KEY_ID: passwire
    AWS_SECRET_ACCESS_KEY: ${STORE_SECRET:?set STORE_SECRET to a password for the store}
  depends_on: [store]
  restart: unless-stopped
  # Longer than drain_seconds and the last writes to the store.
  stop_grace_period: 60s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  replica-1: *replica
  replica-2: *replica

  proxy:
    image: nginxinc/nginx-unprivileged:1.28-alpine
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"]
    # Loopback only, since there is no TLS yet.
    ports: ["127.0.0.1:8470:8470", "127.0.0.1:8471:8471"]
    depends_on:
      # nginx looks the replicas up once, so it restarts when they are made anew.
      replica-1: {condition: service_healthy, restart: true}
      replica-2: {condition: service_healthy, restart: true}
    restart: unless-stopped

  store:
    image: chrislusf/seaweedfs:4.18
    # Only the S3 port asks for credentials, so the others stay inside the container.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=64
    environment:
      AWS_ACCESS_KEY_ID: passwire
      AWS_SECRET_ACCESS_KEY: ${STORE_SECRET:?set STORE_SECRET to a password for the store}
    volumes: ["store:/data"]
    restart: unless-stopped

volumes:
  store:
