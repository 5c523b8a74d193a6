FROM python:3.11-slim AS build

# The index that has torch's CPU build. PyPI's build for Linux brings gigabytes of CUDA libraries.
ARG TORCH_INDEX
ENV PATH=/opt/lorebank/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /source
RUN python -m venv /opt/lorebank

COPY constraints.txt ./
RUN pip install --no-deps ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} "$(grep ^torch== constraints.txt)+cpu" \
    || { echo "Set TORCH_INDEX to the CPU index's URL, from PyTorch's install instructions."; exit 1; }

COPY pyproject.toml README.md ./
COPY engine engine
COPY api api
COPY migrations migrations
RUN pip install --constraint constraints.txt .


FROM python:3.11-slim

RUN useradd --uid 10001 --create-home lorebank && install --directory --owner lorebank /models /data
COPY --from=build /opt/lorebank /opt/lorebank
ENV PATH=/opt/lorebank/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    HF_HOME=/models/huggingface \
    HF_HUB_DISABLE_TELEMETRY=1 \
    LOREBANK_CACHE_DIR=/models \
    LOREBANK_DATA_DIR=/data
USER 10001
WORKDIR /home/lorebank

# /data holds the embedded database, which is used only without LOREBANK_DATABASE_URL.
VOLUME ["/models", "/data"]
EXPOSE 8888

# The first start fetches the models.
HEALTHCHECK --interval=10s --timeout=10s --start-period=15m \
    CMD ["python", "-c", "from urllib.request import ProxyHandler, build_opener; build_opener(ProxyHandler({})).open('http://127.0.0.1:8888/health/ready')"]

ENTRYPOINT ["memory-api"]
CMD ["--host", "0.0.0.0"]
