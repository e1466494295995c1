# Environment variables for every Ray container. Credentials belong in the Secret
# raypan-credentials instead. See docs/cluster.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: raypan
data:
  # MLflow refuses a host name that it was not given. Start the server with
  # --allowed-hosts=mlflow:5000,localhost:5000,127.0.0.1:5000
  MLFLOW_TRACKING_URI: http://mlflow:5000
  AWS_DEFAULT_REGION: us-east-1
  # AWS_ENDPOINT_URL: http://s3:8333  # Set this for a store other than Amazon's.
  RAYPAN_EVICTION: /tmp/raypan-eviction  # Where the preStop hook meets training.
  RAY_USAGE_STATS_ENABLED: "0"
  RAY_USAGE_STATS_REPORT_URL: disabled://
