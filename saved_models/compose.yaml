# docker compose -f saved_models/compose.yaml up
services:
  serving:
    image: tensorflow/serving:2.19.1
    command:
      - --model_config_file=/models/models.config
    volumes:
      - .:/models:ro
    # The server has no authentication, so only this machine may reach it.
    ports:
      - 127.0.0.1:8500:8500 # gRPC
      - 127.0.0.1:8501:8501 # REST
