data: demo_seq2seq
model: glat_ctc
