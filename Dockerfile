FROM python:3.15-slim

RUN apt-get update \
    && apt-get install --yes --no-install-recommends ncbi-blast+ \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home blastdepot \
    && install -d -o blastdepot -g blastdepot -m 0711 /var/lib/blastdepot

RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source[sso]"

USER blastdepot
WORKDIR /home/blastdepot
ENV BLASTDEPOT_HOME=/var/lib/blastdepot
EXPOSE 8000
CMD ["blastdepot", "serve", "--bind", "0.0.0.0:8000"]
