class K:
    shift=1.0; zoom=.08; aspect=.06; turn=4; sharp=(-.6,.6); gamma=.4; gain=(-.4,.4); hidden=.2; noise=2
    pool=40000; cand=12000; rows=3000; held=.1; q=.01; hard=1.0; hardp=1.0; wpow=0.0
    batch=16; nfeat=1000; windows=4e6; parts=.12; first=.75; turns=4; contr=1; sheets=1; maxside=None; out=.3; side=.2
