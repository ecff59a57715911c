"""Measures Sluice and kube-proxy side by side, on one API server, by real packets.

    workloads   the clusters, loaded once and kept
    measure     one proxy on one workload
    report      the tables, and the ratios against the targets
    chart       the SVG
"""
