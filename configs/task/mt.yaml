data: demo_mt
model: glat_ctc
