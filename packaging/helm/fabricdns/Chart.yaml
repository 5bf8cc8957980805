apiVersion: v2
name: fabricdns
description: A name service for HPC clusters that answers from the kernel
version: 0.1.0
appVersion: 0.1.0
