# One GPU host behind TLS. Read docs/deployment.md first: the Docker socket makes the app root on this host.
name: trtdiff

services:
  app:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    init: true  # Reaps the job process, which is started detached.
    restart: unless-stopped
    environment:
      TRTDIFF_PUBLIC_URL: https://${TRTDIFF_DOMAIN:?Set TRTDIFF_DOMAIN to this host's name}
    group_add:
      - ${DOCKER_GID:?Set DOCKER_GID to the output of stat -c %g /var/run/docker.sock}
    volumes:
      - data:/data
      - /var/run/docker.sock:/var/run/docker.sock
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    deploy:
      resources:
        reservations:
          # The app only lists the GPUs. Each job's own container computes on one.
          devices:
            - { driver: nvidia, count: all, capabilities: [gpu, utility] }
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8501/_stcore/health')"]
      start_period: 30s

  proxy:
    image: caddy:2
    restart: unless-stopped
    depends_on: [app]
    ports: ["80:80", "443:443"]
    environment:
      TRTDIFF_DOMAIN: ${TRTDIFF_DOMAIN}
      TRTDIFF_TLS: ${TRTDIFF_TLS:-internal}
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - ./certificates:/certificates:ro
      - caddy:/data

volumes:
  data:
  caddy:
