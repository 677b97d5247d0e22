# The app and the worker. It holds no TensorRT: runners are images of their own, made through the Docker socket.
ARG BASE_IMAGE=python:3.12-slim-bookworm

# The index's address may hold a password, so only this stage sees it.
FROM ${BASE_IMAGE} AS build
ARG PIP_INDEX_URL
COPY . /source
RUN python3 -m pip install --no-cache-dir --disable-pip-version-check --ignore-installed --root /staged \
    --break-system-packages --no-warn-script-location --constraint /source/constraints.txt "/source[s3,oidc]"

FROM ${BASE_IMAGE}
COPY --from=build /staged/usr/local /usr/local
RUN useradd --uid 1000 --create-home trtdiff && install --directory --owner trtdiff --mode 700 /data
USER trtdiff
ENV TRTDIFF_HOME=/data
VOLUME /data
EXPOSE 8501
ENTRYPOINT ["trtdiff"]
CMD ["serve", "--host", "0.0.0.0"]
