class K:
    shift=1.0; zoom=.08; aspect=.06; turn=4; sharp=(-.6,.6); gamma=.4; gain=(-.4,.4); hidden=.2; noise=2
    pool=8; cand=3; held=.1; half=100; first_trees=16; most_trees=64
    batch=16; nb=10; pixels=500; parts=.12; first=.75; transpose=0; out=.3; side=.2; flip=0; pairs=0; hshift=1.0
