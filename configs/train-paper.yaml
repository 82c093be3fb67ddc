# Table 1 of the paper: plain Mask R-CNN on whole images, with horizontal flips alone.
#   lineguard train DATA --recipe configs/train-paper.yaml --backbone resnet34 --out MODEL
# It is meant for a GPU. The paper also starts its heads from COCO; here only the backbone is
# pretrained, unless --from gives torchvision's COCO checkpoint.
backbone: resnet50
dense_head: false
epochs: 300
batch_size: 48
instance_images: 48
crop: null
mining: false
augmentation: flip
first_stage_until: 1
optimizer: sgd
learning_rate: 0.002
backbone_learning_rate: 0.002
momentum: 0.9
weight_decay: 0.0001
milestones: [200, 250]
gamma: 0.1
