# A runner's image: the base image, plus the pinned packages in /opt/trtdiff. The worker is copied in at each launch.
ARG BASE_IMAGE=python:3.12-slim-bookworm

# The index's address may hold a password, so only this stage sees it, and only the packages leave it.
FROM ${BASE_IMAGE} AS download
ARG OWNER
LABEL trtdiff.owner=${OWNER}
USER root
ARG PACKAGES
ARG PIP_OPTIONS
COPY pip/ /tmp/pip/
# pip downloads only a stub of TensorRT's libraries, which then downloads the rest. Both need the certificates.
RUN . /tmp/pip/environment; python3 -m pip --version > /dev/null \
    || (apt-get update && apt-get install --yes --no-install-recommends python3-pip)
ARG OLDEST_PYTHON=8
ARG NEWEST_PYTHON=99
RUN python3 -c "import sys; found = sys.version_info[1]; ${OLDEST_PYTHON} <= found <= ${NEWEST_PYTHON} or sys.exit( \
    f'error: It has Python 3.{found}, and this release needs 3.${OLDEST_PYTHON} to 3.${NEWEST_PYTHON}. ' \
    'Set TRTDIFF_BASE_IMAGE to an image that has one of those, or install with --via venv.')"
# Without the variable, older TensorRT front ends start a pip of their own.
RUN . /tmp/pip/environment; \
    PIP_CONFIG_FILE=/tmp/pip/pip.conf NVIDIA_TENSORRT_DISABLE_INTERNAL_PIP=1 PIP_BREAK_SYSTEM_PACKAGES=1 \
    python3 -m pip install --target /opt/trtdiff --no-cache-dir --disable-pip-version-check --progress-bar off \
    ${PIP_OPTIONS} ${PACKAGES}

FROM ${BASE_IMAGE}
ARG OWNER
LABEL trtdiff.owner=${OWNER}
COPY --from=download /opt/trtdiff /opt/trtdiff
ENV PYTHONPATH=/opt/trtdiff${PYTHONPATH:+:$PYTHONPATH}
