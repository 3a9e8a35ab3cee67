# A scheduler and workers on one Docker host. No port is published, and the network has no way out,
# so the cluster runs without TLS. DATA is a folder that every container sees as /data.
name: dclassify

x-member: &member
  image: dclassify:0.2.0
  pull_policy: never
  init: true
  networks: [cluster]
  volumes:
    - ${DATA:?Set DATA to the folder of your tables}:/data

services:
  scheduler:
    <<: *member
    # Only one service builds the image: two builds of one tag collide in containerd's store.
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [python, /opt/dclassify/workers/launch.py, scheduler, --host=scheduler, --no-tls]
    restart: unless-stopped

  worker:
    <<: *member
    command:
      - python
      - /opt/dclassify/workers/launch.py
      - workers
      - tcp://scheduler:8786
      - --count=1
      - --threads=${THREADS:-2}
      - --no-tls
    depends_on: [scheduler]
    restart: unless-stopped
    deploy:
      replicas: ${WORKERS:-2}
      resources:
        limits:
          memory: ${MEMORY:-4G}

  client:
    <<: *member
    profiles: [client]
    entrypoint: [dclassify]
    working_dir: /data
    depends_on: [worker]

networks:
  cluster:
    internal: true
