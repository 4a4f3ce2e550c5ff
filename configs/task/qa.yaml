data: demo_qa
model: cmlm
