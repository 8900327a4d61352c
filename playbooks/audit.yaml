# With `auditLog`.
steps:
  - {id: audit/policy, hosts: controlPlane, action: write-audit-policy, needs: [host/mark],
     neededBy: [control-plane/init, control-plane/join, control-plane/finish], neededByAll: [nodes/ready]}
