# Put reader.key in this folder (git ignores it), name your image below, and run:  kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
images:
  - name: lumamark
    newName: registry.example/lumamark
    newTag: 0.2.0
# The Secret's name gets a hash of its content, so a new key restarts the pods.
secretGenerator:
  - name: lumamark-key
    files:
      - server.key=reader.key
