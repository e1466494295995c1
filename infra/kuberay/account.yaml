# The service account of every raypan pod. It has no rights in Kubernetes, except those that KubeRay
# grants for its autoscaler. To reach storage without a key, bind a cloud role to it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: raypan
  # annotations:
  #   eks.amazonaws.com/role-arn: arn:aws:iam::ACCOUNT:role/ROLE
automountServiceAccountToken: false
