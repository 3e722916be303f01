FROM python:3.11-slim
RUN --mount=target=/source pip install --no-cache-dir --constraint /source/constraints.txt '/source[server]'
RUN useradd --uid 10001 --create-home spinwatch
USER 10001
WORKDIR /home/spinwatch
ENTRYPOINT ["spinwatch"]
CMD ["up", "--host", "0.0.0.0"]
