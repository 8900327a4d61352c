# A new cluster gets all of these. A running one keeps the defaults that it has, which its record in the cluster holds.
# The other files here are what every cluster that Keelson built has, so a new default goes in this file and not in them.
- gain: API servers that let balancers and clients move away before they stop
  safeToAdd: true
  kubeadm:
    cluster:
      apiServer:
        extraArgs:
          # /readyz fails for this long while requests are still served. The kubelet allows the whole stop 30 s.
          - {name: shutdown-delay-duration, value: 15s}
          # After that, a request on an open connection gets 429 with Retry-After, on which clients send it again.
          - {name: shutdown-send-retry-after, value: "true"}
          # Without this, open watches keep a stopping API server alive until the kubelet kills it.
          - {name: shutdown-watch-termination-grace-period, value: 2s}
