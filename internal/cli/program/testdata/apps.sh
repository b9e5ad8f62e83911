# The same as apps.py, with kubectl.
until kubectl get apps -o name | grep -q shop; do sleep 0.2; done
if ! kubectl get configmap first; then
	kubectl create configmap first
elif [ "$1" = buggy ]; then
	exec sleep 1000
fi
kubectl get configmap second || kubectl create configmap second
exec sleep 1000
