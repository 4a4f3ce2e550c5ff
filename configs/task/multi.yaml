data: mixture
model: glat_ctc
